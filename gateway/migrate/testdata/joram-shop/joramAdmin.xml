<?xml version="1.0" encoding="UTF-8"?>
<JoramAdmin>
  <AdminModule><connect host="localhost" name="boss" password="s3cret"/></AdminModule>
  <TcpConnectionFactory name="shop" host="localhost" port="16010"><jndi name="shop"/></TcpConnectionFactory>
  <DMQueue name="lost"><reader user="clerk"/></DMQueue>
  <Server serverId="0" dmq="lost" threshold="10"/>
  <User name="anonymous" password="anonymous"/>
  <User name="clerk" login="zoé" password="${naïve}" threshold="3">
    <property name="jms_joram_interceptors_in" value="org.example.Stamp"/>
  </User>
  <Queue name="orders" dmq="lost" threshold="2" nbMaxMsg="1000" colour="red">
    <property name="redeliveryDelay" value="60"/>
    <freeWriter/>
    <reader user="clerk"/>
    <reader user="nobody"/>
    <jndi name="jms/orders"/>
  </Queue>
  <Queue name="orders" serverId="1"><freeReader/></Queue>
  <Queue name="all*"><freeReader/></Queue>
  <Destination type="queue" className="com.scalagent.joram.mom.dest.scheduler.SchedulerQueue"><jndi name="later"/></Destination>
  <Topic name="news.sport.tennis" parent="news.sport"><writer user="clerk"/></Topic>
  <Topic name="news.sport" parent="news"/>
  <Topic name="news"><freeReader/><jndi name="news"/></Topic>
  <Queue name="work0" className="org.objectweb.joram.mom.dest.ClusterQueue"><property name="producThreshold" value="50"/></Queue>
  <ClusterQueue>
    <ClusterElement name="work0" location="server0"/>
    <writer user="clerk"/>
    <jndi name="work"/>
  </ClusterQueue>
  <Gadget/>
</JoramAdmin>
