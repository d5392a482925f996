<JoramAdmin>
  <User name="app" password="secret"/>
  <Queue name="inbox" className="org.objectweb.joram.mom.dest.AcquisitionQueue">
    <property name="acquisition.className" value="com.scalagent.joram.mom.dest.mail.MailAcquisition"/>
    <property name="acquisition.period" value="30000"/>
    <property name="acquisition.max_pnd" value="100"/>
    <property name="acquisition.min_pnd" value="20"/>
    <property name="popServer" value="pop.example.org"/>
    <property name="popUser" value="billing"/>
    <property name="popPassword" value="p@ss/word"/>
    <property name="expunge" value="true"/>
    <freeReader/><freeWriter/>
  </Queue>
  <Topic name="outbox" className="org.objectweb.joram.mom.dest.DistributionTopic">
    <property name="distribution.className" value="com.scalagent.joram.mom.dest.mail.MailDistribution"/>
    <property name="smtpServer" value="smtp.example.org"/>
    <property name="from" value="hub@example.org"/>
    <property name="to" value="ops@example.org, sales@example.org"/>
    <property name="subject" value="{{body}} costs ${PRICE}"/>
    <property name="selector" value="severity &gt; 2"/>
    <writer user="app"/>
  </Topic>
  <Queue name="broken" className="org.objectweb.joram.mom.dest.DistributionQueue">
    <property name="distribution.className" value="com.scalagent.joram.mom.dest.mail.MailDistribution"/>
    <property name="smtpServer" value="smtp.example.org"/>
  </Queue>
  <CollectorQueue name="rates" url="https://bank.example.org/rates.xml">
    <property name="expiration" value="3600000"/>
    <property name="persistent" value="false"/>
    <property name="priority" value="7"/>
    <reader user="app"/><writer user="app"/>
  </CollectorQueue>
  <CollectorTopic name="prices" url="ftp://files.example.org/pub/prices[1].csv">
    <property name="acquisition.period" value="60000"/>
  </CollectorTopic>
  <Topic name="figures" className="org.objectweb.joram.mom.dest.AcquisitionTopic">
    <property name="acquisition.className" value="org.objectweb.joram.mom.dest.MonitoringAcquisition"/>
    <property name="acquisition.period" value="5000"/>
    <property name="Joram#0:type=Destination,name=inbox" value="PendingMessageCount, NbMsgsReceiveSinceCreation,Period"/>
    <property name="java.lang:type=Memory" value="*"/>
  </Topic>
  <Queue name="transfers" className="com.scalagent.joram.mom.dest.ftp.FtpQueue">
    <property name="user" value="reader"/>
    <property name="pass" value="secret"/>
    <property name="path" value="my copies"/>
    <reader user="app"/><writer user="app"/>
  </Queue>
  <AMQPAcquisitionQueue name="sales" foreign="shop.sales"/>
  <AMQPDistributionQueue name="stock" foreign="shop.stock">
    <property name="amqp.Queue.DeclarePassive" value="false"/>
    <property name="period" value="2000"/>
    <property name="distribution.batch" value="true"/>
  </AMQPDistributionQueue>
  <AMQPBridgeConnection urls="amqp://hub:secret@a.example.org:5672/?name=a amqp://b.example.org/?name=b"/>
  <JMSAcquisitionTopic name="alerts" foreign="alerts">
    <property name="jms.DurableSubscriptionName" value="hub"/>
  </JMSAcquisitionTopic>
  <RestDistributionQueue name="remote" foreign="jobs">
    <property name="rest.host" value="rest.example.org"/>
    <property name="rest.port" value="8989"/>
  </RestDistributionQueue>
  <JMSBridgeConnection urls="scn://far.example.org:16400/?name=far&pass=secret"/>
</JoramAdmin>
